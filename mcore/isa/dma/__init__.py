"""The copy engines, which move bytes between GM and a core's buffers."""
