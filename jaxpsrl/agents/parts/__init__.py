"""What agents are made of: the interface, the task, statistics and planners. `jp.agents` has them all."""
