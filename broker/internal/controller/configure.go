package controller

// Configure replaces a topic's settings.
type Configure struct {
	Topic    TopicID
	Settings Settings
}

func (e editor) configure(c *Configure) error {
	old, err := e.usersTopic(c.Topic)
	if err != nil {
		return err
	}
	t := *old
	t.Settings = c.Settings
	e.Topics[t.Name] = &t
	return nil
}
