"""The index: an entry for each stream, which its writer derives from the events.

A closed stream has either an entry that is up to date, or a place in the backlog. The database's triggers see to that,
and delete the entry with its stream. An open stream may have an entry with only its series and labels. So a reader
gets a whole answer from the entries of the closed streams, and from the *pending* streams: the open ones and the
backlog.
"""
