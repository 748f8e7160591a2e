package driver

import "errors"

// RunApp starts an App for a program that is not a test. It passes each of the App's events to listener,
// and returns the function that shuts the App down.
func (d *Driver) RunApp(config Config, listener func(Reply)) (shutDown func() error, err error) {
	if len(config.NameServers) == 0 {
		return nil, errors.New("without name servers, a client looks for them on the internet")
	}
	opened, err := d.call(Request{Op: "app", Config: config}, listener)
	if err != nil {
		return nil, err
	}
	return func() error {
		_, err := client{driver: d, id: opened.ID}.call(Request{Op: "close"})
		return err
	}, nil
}
