module github.com/keelmq/keelmq

go 1.26
