# 订单系统
globalWhiteRemoteAddresses:
  - 10.1.2.*

accounts:
  - accessKey: shop-app
    secretKey: 12345678
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: DENY
    defaultGroupPerm: SUB
    topicPerms:
      - orders=PUB|SUB
      - invoices = SUB   # read only
    groupPerms:
      - audit=DENY
      - relay=PUB

  - accessKey: 运维管理员账号
    secretKey: "pa#ss: wörd"
    whiteRemoteAddress: 10.1.3.*
    admin: true
    defaultTopicPerm: DENY
