backend: wandb
mode: ${oc.env:WANDB_MODE,offline}  # offline needs no login
project: ${oc.env:WANDB_PROJECT,csilab}
entity: null
