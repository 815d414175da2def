"""Numbers that only a call knows, and the scripts that compute them.

The planner is ordinary Python that is run on *late* numbers. Their arithmetic is recorded as instructions,
and each branch on one as a *guard*. A later call replays the recording in native code, and gets the plan
that Python would have made for it, unless a guard fails. Only then does Python run again.
"""
