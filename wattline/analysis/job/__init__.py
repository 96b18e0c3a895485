"""Which time and which GPUs belong to the job, and how did it end?"""
