"""ATB's operators: parameters, checks, inputs and maths. One module holds one family."""
