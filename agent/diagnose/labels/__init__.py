"""Each module describes one way in which the rows behind a failure can differ from the others.

A label chooses a cause's kind, its words and its undo. It never chooses its rank.
"""
