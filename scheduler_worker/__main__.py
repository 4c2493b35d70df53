"""`python -m scheduler_worker` is the `scheduler-worker` command."""

from scheduler_worker.main import main

main()
