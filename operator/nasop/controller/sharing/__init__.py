"""Divides GPUs among namespaces and experiments, under the chart's caps and ResourceQuotas."""
