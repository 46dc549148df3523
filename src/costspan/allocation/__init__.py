"""Give each row one action, so that the total cost is least and linear constraints hold.

Arrays go in and arrays come out. No code here knows what kind of limit a constraint stands for.
"""
