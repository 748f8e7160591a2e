package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// demo starts a broker with the topic "orders", of one queue, and sends bodies to it.
func demo(bodies ...string) (ctx context.Context, mq *client.Client, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	cluster := must(keelmqtest.New(ctx, 1))
	mq = cluster.Client()
	check(mq.CreateTopic(ctx, "orders", client.TopicSettings{Queues: 1}))
	producer := must(mq.NewProducer(ctx))
	for _, body := range bodies {
		must(producer.Send(ctx, client.Message{Topic: "orders", Body: []byte(body)}))
	}
	return ctx, mq, func() {
		cancel()
		check(cluster.Close())
	}
}

func Example() {
	ctx := context.Background()
	cluster := must(keelmqtest.New(ctx, 1))
	defer cluster.Close()

	mq := must(client.Connect(ctx, cluster.NameServers()))
	defer mq.Close()
	check(mq.CreateTopic(ctx, "orders", client.TopicSettings{}))

	producer := must(mq.NewProducer(ctx))
	must(producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("hello")}))

	consumer := must(mq.NewConsumer(ctx, "billing", "orders"))
	for d, err := range consumer.Messages(ctx) {
		check(err)
		fmt.Println(string(d.Body))
		d.Ack()
		break
	}
	// Output: hello
}

func ExampleProducer_SendAsync() {
	ctx, mq, stop := demo()
	defer stop()

	producer := must(mq.NewProducer(ctx))
	for _, step := range []string{"created", "paid", "shipped"} {
		m := client.Message{Topic: "orders", OrderKey: "order-7", Body: []byte(step)}
		check(producer.SendAsync(ctx, m, func(r client.Receipt, err error) { fmt.Println(step, r.Offset, err) }))
	}
	check(producer.Flush(ctx))
	// Output:
	// created 0 <nil>
	// paid 1 <nil>
	// shipped 2 <nil>
}

func ExampleMessage_delay() {
	ctx, mq, stop := demo()
	defer stop()

	producer := must(mq.NewProducer(ctx))
	must(producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("reminder"), Delay: 200 * time.Millisecond}))

	for d, err := range must(mq.NewReader(ctx, "orders")).Messages(ctx) {
		check(err)
		fmt.Println(string(d.Body), time.Since(d.SentAt) >= 200*time.Millisecond)
		break
	}
	// Output: reminder true
}

func ExampleProducer_Transact() {
	ctx, mq, stop := demo()
	defer stop()

	// A real check looks the message up in the application's database.
	producer := must(mq.NewProducer(ctx, client.WithTransactions("payments",
		func(context.Context, *client.Delivery) client.Decision { return client.Undecided })))
	for _, amount := range []string{"20", "9000"} {
		_, err := producer.Transact(ctx, client.Message{Topic: "orders", Body: []byte(amount)},
			func(context.Context, client.Receipt) error {
				if amount == "9000" {
					return errors.New("insufficient funds")
				}
				return nil
			})
		fmt.Println(amount, err)
	}

	for d, err := range must(mq.NewReader(ctx, "orders", client.WithStopAtEnd())).Messages(ctx) {
		check(err)
		fmt.Println("released", string(d.Body))
	}
	// Output:
	// 20 <nil>
	// 9000 insufficient funds
	// released 20
}

func ExampleProducer_Request() {
	ctx, mq, stop := demo()
	defer stop()

	producer := must(mq.NewProducer(ctx))
	service := must(mq.NewConsumer(ctx, "shouter", "orders"))
	go func() {
		check(service.Run(ctx, func(ctx context.Context, d *client.Delivery) error {
			return producer.Reply(ctx, d, client.Message{Body: bytes.ToUpper(d.Body)})
		}))
	}()
	defer service.Close()

	reply := must(producer.Request(ctx, client.Message{Topic: "orders", Body: []byte("ping")}))
	fmt.Println(string(reply.Body))
	// Output: PING
}

func ExampleConsumer_Run() {
	ctx, mq, stop := demo("created", "paid")
	defer stop()

	consumer := must(mq.NewConsumer(ctx, "billing", "orders", client.WithOrder(), client.WithStopAtEnd()))
	check(consumer.Run(ctx, func(_ context.Context, d *client.Delivery) error {
		fmt.Println(string(d.Body), "retries:", d.Retries)
		if string(d.Body) == "created" && d.Retries == 0 {
			return errors.New("the database is busy")
		}
		return nil
	}))
	// Output:
	// created retries: 0
	// created retries: 1
	// paid retries: 0
}

func ExampleDelivery_Reject() {
	ctx, mq, stop := demo("not JSON")
	defer stop()

	for d, err := range must(mq.NewConsumer(ctx, "billing", "orders", client.WithStopAtEnd())).Messages(ctx) {
		check(err)
		d.Reject()
	}
	for d, err := range must(mq.NewReader(ctx, "%DLQ%billing", client.WithStopAtEnd())).Messages(ctx) {
		check(err)
		fmt.Println("dead letter:", string(d.Body))
	}
	// Output: dead letter: not JSON
}

func ExampleWithSQL() {
	ctx, mq, stop := demo()
	defer stop()

	producer := must(mq.NewProducer(ctx))
	for _, amount := range []string{"5", "500"} {
		must(producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("order"), Properties: map[string]string{"amount": amount}}))
	}
	reader := must(mq.NewReader(ctx, "orders", client.WithSQL("amount > 100"), client.WithStopAtEnd()))
	for d, err := range reader.Messages(ctx) {
		check(err)
		fmt.Println(d.Property("amount"))
	}
	// Output: 500
}

func ExampleConsumer_Seek() {
	ctx, mq, stop := demo("a", "b", "c")
	defer stop()

	consumer := must(mq.NewConsumer(ctx, "billing", "orders", client.WithStart(client.Latest()), client.WithStopAtEnd()))
	check(consumer.Seek(ctx, client.AtOffset(1)))
	for d, err := range consumer.Messages(ctx) {
		check(err)
		fmt.Println(d.Offset, string(d.Body))
		d.Ack()
	}
	// Output:
	// 1 b
	// 2 c
}

func ExampleClient_CreateTopic() {
	ctx, mq, stop := demo()
	defer stop()

	check(mq.CreateTopic(ctx, "audit", client.TopicSettings{Queues: 16}))
	topic := must(mq.Topic(ctx, "audit"))[0]
	fmt.Println(topic.WriteQueues, topic.Permission)

	err := mq.CreateTopic(ctx, "audit", client.TopicSettings{Queues: 2})
	fmt.Println(errors.Is(err, client.ErrTopicExists))
	// Output:
	// 16 rw
	// true
}
