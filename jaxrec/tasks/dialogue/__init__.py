"""Given a conversation, which item, and what do we say?"""
