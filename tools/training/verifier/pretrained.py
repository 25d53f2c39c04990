"""The pretrained DistilBERT on Hugging Face from which every fine-tuning starts."""

MODEL_ID = "distilbert/distilbert-base-uncased"
REVISION = "12040accade4e8a0f71eabdb258fecc2e7e948be"
