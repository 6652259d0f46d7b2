"""What turns an operator's sources into something that `custom_ops_lib` can call."""
