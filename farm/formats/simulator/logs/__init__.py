"""Reading the CA model's logs. They are streamed, so their size does not matter."""
