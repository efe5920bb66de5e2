"""From a kernel's call of an instruction to its plan: the choice of a form, and the plan cache.

Plans are looked up by each argument's `key`, which is all that a planner may see of that argument.
"""
