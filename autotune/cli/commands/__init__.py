"""One module a command. Its function `command` is the command, and a trailing underscore is dropped."""
