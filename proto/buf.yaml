version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The services are called Registry and Ledger.
    - SERVICE_SUFFIX
    # The validator passes reads through to the ledger, so both services share those messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
