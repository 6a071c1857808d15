def list_events(data):
    """Each event as "user:item", in order."""
    pairs = zip(data.interactions.user, data.interactions.item, strict=True)
    return [f"{data.users.names[user]}:{data.items.names[item]}" for user, item in pairs]
