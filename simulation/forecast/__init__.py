"""`roost simulate`: what a pool would do with a workload. No job is executed.

pool_configs   a configuration folder, as each daemon would read it
workload       submit files, DAGs and histories, each turned into a `batch` or several
dag_check      a DAG's mistakes, found before it is simulated
history        a real pool's past jobs, as new ones
simulator      the run: submits the batches, and goes on until nothing more can happen
recorder       the outcome of each job and each start
reasons        why the jobs that are left did not run
summary        the figures
text_report    the figures for a terminal, with `tables`
html_report    the figures for a browser, with `tables` and `plots`
trace          a CSV row for each start
"""
