"""One description of a run (`model.Settings`), and the loading of the code and files that it names.

Errors are `InputError`s that name the setting or the file at fault.
"""
