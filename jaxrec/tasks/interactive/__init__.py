"""The interactive task: given the feedback so far, what do we show next?"""
