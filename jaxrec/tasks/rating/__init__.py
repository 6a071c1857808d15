"""The rating task: given reviews, how will this user rate this item?"""
