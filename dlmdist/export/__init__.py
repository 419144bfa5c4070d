"""Decision lists as programs in other languages, which give the answers of `predict`."""
