project(repository)
