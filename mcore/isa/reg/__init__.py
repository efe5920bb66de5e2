"""The 950's register-level vector model. Its code runs natively, in cpp/native/vector_unit."""
