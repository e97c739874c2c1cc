"""What the tests share: a scripted model server, a terminal driver and a session driver."""
