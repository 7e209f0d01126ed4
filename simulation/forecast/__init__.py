"""What a pool would do with a workload. No job is executed.

pools        a configuration folder, as each daemon would read it
workload     submit files, DAGs and histories, as batches that arrive
dag_check    a DAG's mistakes, before it is played
history      a real pool's past jobs, as new ones
playing      the run: batches in, until nothing more can happen
recorder     what became of each job and each start
reasons      why the jobs that are left did not run
summary      the figures
text, page   the figures for a terminal and for a browser, with `tables` and `plots`
trace        a row for each start
"""
