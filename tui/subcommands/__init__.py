"""`tiller NAME ...`. Each module has a `main(argv)`."""
