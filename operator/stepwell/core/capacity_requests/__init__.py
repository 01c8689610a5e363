"""Answers ProvisioningRequests.

    open --its stand-ins all have room on Ready nodes--> Provisioned --10 minutes--> BookingExpired
      '--no template, no retry or no time left--> Failed     '--a node is lost--> CapacityRevoked

Reads:       the requests, and after provisioning, the ledger.
Changes:     a copy of the snapshot, in which pending pods stand in for each request.
Guarantees:  `Provisioned` is true only once every node is Ready. All that must outlive the process
             is in the request's status.
"""
