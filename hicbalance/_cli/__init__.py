"""The command line. Each command is a module that declares its flags, calls a job and prints."""
