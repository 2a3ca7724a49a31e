"""Sessions as conversations: `turnlog.transcript` applied to what is stored.

Nothing here runs during an append. All that it stores is `saved_marks`, which hold no text.
"""
