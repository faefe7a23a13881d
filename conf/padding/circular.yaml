mode: circular
