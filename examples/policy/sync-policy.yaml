# Guards the Kustomizations of this namespace that are labelled tier: prod.
apiVersion: holdfast.dev/v1alpha1
kind: SyncPolicy
metadata:
  name: production
spec:
  selector:
    matchLabels:
      tier: prod
  drift: Correct
  # Apply everything again after 2, 4 and 7 minutes, and so on.
  resync: true
  resyncPolicy:
    maxRetries: 2
    resyncDelay: 2m
    backoffDelay: 3m
  windows:
    # Office hours,
    - kind: Allow
      schedule: "0 9 * * MON-FRI"
      duration: 8h
      timeZone: Europe/Berlin
    # but not from Christmas Eve to New Year's Day.
    - kind: Deny
      schedule: "0 0 24 12 *"
      duration: 216h
      timeZone: Europe/Berlin
  prune:
    maxDeletions: 20
