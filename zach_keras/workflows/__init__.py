"""One file a command. Each joins the packages below it, and is public in `zach_keras`."""
