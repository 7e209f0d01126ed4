"""Inputs and outputs that a node moves by URL.

schemes.py   the table that says what moves each URL
copying.py   files, mapped folders and web servers, with the job's rights
http.py      GET and PUT
s3.py        s3:// and gs:// URLs, as signed https:// ones
plugins.py   HTCondor's protocol for transfer plug-ins
"""
