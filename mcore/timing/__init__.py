"""The timing model: from traces to an estimate of the chip's time. It knows no instruction.

Each trace becomes a `program`, and cores with equal programs form `teams`. `traffic` and `costs`
price their work, `schedule` places it in time, and `profile` presents the result.
`advice` tries `changes` to the traces, and `what_if` asks the checker and the model about them.
"""
