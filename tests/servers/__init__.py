"""Real servers, each started by the tests as a private instance on loopback."""
