"""The languages and rules of jobs: submit files, DAG files, the user log, job policy and file transfer."""
