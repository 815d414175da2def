"""Numbers that only a call knows, and the scripts that compute them.

The planner is ordinary Python that is run on *late* numbers. Their arithmetic is recorded as instructions,
and each branch on one as a *guard*. A later call replays the recording in native code, and gets the plan
that Python would have made for it, unless a guard fails. Only then does Python run again.

To write planning code:

- Any Python is correct, but each branch on a size divides the calls into more classes. `pick`, `least` and
  `most` choose without one.
- Use `surely` where false is always safe. C export records a script without any sizes, and gets false there.
- Do not specialize on what is rare and by chance, such as one side of a photo having the wanted length.
- Never store a late number, or the outcome of a branch on one, in an object from an outer scope.
"""
