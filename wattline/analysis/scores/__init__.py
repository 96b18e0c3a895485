"""How well did a run do, and with which settings?"""
