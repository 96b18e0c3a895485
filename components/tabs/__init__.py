"""The tabs under the chart."""
