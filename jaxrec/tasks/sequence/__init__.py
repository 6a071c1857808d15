"""Given a history and the attributes asked for, which item comes next?"""
