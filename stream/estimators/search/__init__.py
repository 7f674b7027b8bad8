"""Where is it, and where do we look next?"""
