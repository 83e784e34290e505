"""Whole jobs on a real model, judged by the final answer or state, beside three peers."""
