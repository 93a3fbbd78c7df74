"""Sample agents. Each looks up an order and then notifies its customer.

Inputs are `{"order": ID}` and the output is `{"status": ...}`. The real tools append their name
to the file in `REAL_TOOL_LOG`. Servers print their URL once they listen.
"""
