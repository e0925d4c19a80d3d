"""Column type inference, target validation, and the encoding of tables as numeric arrays."""
