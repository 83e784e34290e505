"""Scripted replies in the form that the Planner asks for."""


def call(name, **arguments):
    return {"next": {"calls": [{"name": name, "arguments": arguments}]}}


def sql(text):
    return {"next": {"sql": text}}


def reply(text):
    return {"next": {"reply": text}}


def impossible(text):
    return {"next": {"impossible": text}}
