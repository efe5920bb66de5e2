"""The `TPipe` framework, which hands out buffers and event ids, and queues between pipes."""
