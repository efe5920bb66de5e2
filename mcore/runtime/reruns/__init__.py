"""Running a launch again: to settle a race, to open the debugger, or to follow a wrong value."""
