def is_spark(data):
    return False
